// Arrays, bounds from the data, and failures, none of which the five ports have.
#include layout_data.inc
parameters {
  array[2] matrix<lower=low, upper=3>[2, 3] box;
  vector<upper=tops>[2] below;
  vector[0] nothing;
  real free;
}
model {
  print("noise on standard output");
  if (free > 5) reject("too large");
  if (free < -5) target += tops[3];
  for (i in 1:2) target += -sum(weights[i] .* square(box[i]));
  target += sum(below .* [1, 2]') - square(free);
}
