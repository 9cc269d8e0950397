description: Whether the paper's masks and NeuroLogic decoding add up
extends: base/bart.yaml
config: {pretrain: false}
variants:
  beam_search: {}
  neurologic: {decoding: {neurologic: {}}}
grid:
  masks: [none, around]

table:
  metrics: [coverage, bleu_4, rouge_l, cider]
claims:
  NeuroLogic covers more concepts: {better: neurologic, than: beam_search, metric: coverage}

profiles:
  demo: {}
  small:
    seeds: [1]
    resources: {cpus: 1}
    config:
      data: {valid_sets: 16}
      validate_every: 2  # Only the last epoch, so validation chooses nothing.
      engine: {precision: fp32}
  paper: {}
