data {
  array[4] int<lower=0> counts;
}
parameters {
  real<lower=0> rate;
}
model {
  target += gamma_lpdf(rate | 2, 1) + poisson_lpmf(counts | rate);
}
