data {
  real low;
  vector[2] tops;
  array[2] matrix[2, 3] weights;
}
