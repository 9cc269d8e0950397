steps:
  train: {run: "python train.py {seed} {out}", metrics: 'loss (?P<loss>\S+)'}
  score: python score.py {train} {out}
seeds: [1, 2]
resources: {gpus: 0}
