"""From a graph to draws: compiling, NUTS, ADVI and convergence."""
