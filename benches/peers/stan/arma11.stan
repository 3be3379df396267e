data {
  int<lower=1> T;
  vector[T] y;
}
parameters {
  real mu;
  real phi;
  real theta;
  real<lower=0> sigma;
}
model {
  vector[T] errors;
  errors[1] = y[1] - mu - phi * mu;
  for (t in 2:T) {
    errors[t] = y[t] - (mu + phi * y[t - 1] + theta * errors[t - 1]);
  }
  mu ~ normal(0, 10);
  phi ~ normal(0, 2);
  theta ~ normal(0, 2);
  sigma ~ cauchy(0, 2.5);
  errors ~ normal(0, sigma);
}
