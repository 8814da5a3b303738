"""With two raters per patient, raw means mix up the patient and who happened to rate them."""

import ccttools as cct

ward = cct.example_ward(raters_per_patient=2)
model = cct.extended_ltrm("construct", subject_effects="offence", rater_effects="role")
fit = model.fit(ward.ratings, seed=1)
print(fit)

truth = ward.parameters["score"].to_dataframe("true_score").reset_index()
scores = fit.scores().merge(truth, on=["subject", "construct"])
print("\nCorrelation with the true score")
correlations = scores.groupby("construct")[["raw_mean", "mean", "true_score"]].corr()
print(correlations["true_score"].unstack().drop(columns="true_score").round(3))

print("\nHow many points higher than an average rater each one rates")
print(fit.raters().query("parameter == 'rater_shift'")[["rater", "points", "points_lower", "points_upper"]].round(2))
