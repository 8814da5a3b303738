"""A fit's data: fitting, access to draws, prediction and rescoring."""
