data {
  int<lower=1> N;
  row_vector[N] y;
}
parameters {
  simplex[2] theta1;
  simplex[2] theta2;
  positive_ordered[2] mu;
}
model {
  matrix[2, N] emissions;
  for (state in 1:2) {
    emissions[state] = -0.5 * square(y - mu[state]);
  }
  mu ~ normal([3, 10], 1);
  target += hmm_marginal(emissions, [theta1', theta2'], [0.5, 0.5]');
}
