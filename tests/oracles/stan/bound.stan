data {
  array[4] int counts;
}
parameters {
  real<lower=0> top;
  real<lower=0, upper=top> part; // a bound that moves, and a ~ in a comment
}
model {
  target += gamma_lpdf(top | 2, 1) + uniform_lpdf(part | 0, top) + poisson_lpmf(counts | top);
}
