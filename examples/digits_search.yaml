description: The best size and learning rate for the classifier of handwritten digits
trainable: digits:run
resources: {gpus: 0}
table: {metrics: [test/accuracy]}
search:
  sampler: tpe
  trials: 12
  random_points: 6
  metric: valid/accuracy
  space:
    components: [12, 24, 48]
    lr: {low: 0.001, high: 0.1, log: true}
