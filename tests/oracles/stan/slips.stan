// One model, and by the number in `slip` each way of porting it wrongly. See slips.py.
data {
  int slip;
  vector[6] y;
  array[4] int counts;
  vector[3] waits;
}
parameters {
  real mu;
  real<lower=0> variance;
  real<lower=0> rate;
  real log_hazard;
}
model {
  target += slip == 1 ? gamma_lpdf(variance | 3, 2) : inv_gamma_lpdf(variance | 3, 2);
  target += normal_lpdf(y | mu, slip == 2 ? variance : sqrt(variance));
  target += gamma_lpdf(rate | 2, slip == 3 ? 1.0 / 3 : 3) + poisson_lpmf(counts | rate);
  target += exponential_lpdf(exp(log_hazard) | 2) + (slip == 4 ? 0 : log_hazard);
  target += exponential_lpdf(waits | exp(log_hazard));
  if (slip != 5) {
    target += normal_lpdf(mu | 0, 10);
  }
}
