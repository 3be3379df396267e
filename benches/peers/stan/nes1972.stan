data {
  int<lower=0> N;
  vector[N] partyid7, real_ideo, race_adj, educ1, gender, income;
  array[N] int age_discrete;
}
transformed data {
  matrix[N, 9] x;
  for (n in 1:N) {
    int age = age_discrete[n];
    x[n] = [1, real_ideo[n], race_adj[n], age == 2, age == 3, age == 4, educ1[n], gender[n],
            income[n]];
  }
}
parameters {
  vector[9] beta;
  real<lower=0> sigma;
}
model {
  partyid7 ~ normal_id_glm(x, 0, beta, sigma);
}
