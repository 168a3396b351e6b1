data {
  matrix[6, 2] X;
  vector[6] y;
}
parameters {
  real<lower=0> variance;
  vector[2] b;
}
model {
  target += inv_gamma_lpdf(variance | 3, 2) + normal_lpdf(b | 0, 2 * sqrt(variance));
  target += normal_lpdf(y | X * b, sqrt(variance));
}
generated quantities {
  real sd = sqrt(variance);
}
