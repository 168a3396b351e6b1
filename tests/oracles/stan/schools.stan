data {
  vector[8] effects, ses;
}
parameters {
  real mu;
  real<lower=0> tau;
  vector[8] z;
}
transformed parameters {
  vector[8] theta = mu + tau * z;
}
model {
  mu ~ normal(0, 5);
  tau ~ cauchy(0, 5);
  z ~ std_normal();
  effects ~ normal(theta, ses);
}
generated quantities {
  array[8] real again = normal_rng(theta, ses);
}
