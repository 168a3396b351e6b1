data {
  array[3] int votes;
  vector[3] weights;
}
parameters {
  simplex[3] shares;
}
model {
  target += dirichlet_lpdf(shares | weights) + multinomial_lpmf(votes | shares);
}
