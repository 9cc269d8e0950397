description: DMEA's five hyperparameters (Appendix A.8 of the DMEA paper)
trainable: trainables.lifelong:run
config: {method: dmea}  # Its defaults are the paper's choice, which is tried first.
variants:
  dmea: {}
grid:
  order: [similar-1]
seeds: [1]
search:
  sampler: grid
  metric: valid/score
  space:
    expansion_epochs: [6, 9, 12]
    n: [50, 100, 200, 500]
    epsilon: [0.90, 0.95, 0.99]
    K: [1, 2, 3]
    q: [20, 50, 100, 200]

table:
  metrics: [test/score]
figures:
  Score after each task: {kind: curve, of: test/score, x: tasks learnt}
  Forgetting: {kind: matrix, of: "scores.json#test", x: test score on, y: tasks learnt}
  Module reuse by layer: {kind: reuse, of: modules.json, x: layer, y: task}

profiles:
  demo:
    resources: {gpus: 0}
    search:
      space:  # A third of the epochs and of n, up to all 96 rows, and a sixth of q.
        expansion_epochs: [2, 3, 4]
        n: [16, 32, 64, 96]
        q: [3, 8, 16, 32]
    config:  # The same as in dmea_ablations, so that the two sweeps share stages.
      model: tiny
      data: {train_rows: 96, eval_rows: 16, max_tokens: 32}
      reduction_factor: 4
      new_tokens: matched
      batch_size: 8
      expansion_epochs: 2
      expansion_lr: 1.0e-2
      expansion_warmup: 0
      # Expansion is too short to overcome the default initial coefficients, so both shrink alike.
      c: 0.02
      initialization_scale: 0.133
      epochs: 4
      lr: 1.0e-2
      n: 32
      q: 16

  small:
    search:
      confirm_seeds: 2
      space:
        expansion_epochs: [1, 2]
        n: [12, 24, 48]
        K: [1, 2]
        q: [4, 16]
    config:
      model: distilbert/distilgpt2
      first_tasks: 3
      data: {train_rows: 48, eval_rows: 32, allow_partial: true, max_tokens: 128}
      single_pass: true
      expansion_epochs: 2
      expansion_lr: 2.0e-3
      expansion_warmup: 32
      initialization_scale: 0.067
      epochs: 2
      lr: 2.0e-3
      n: 24
      q: 16

  paper:
    config:
      model: openai-community/gpt2
      revision: 607a30d783dfa663caf39e06633721c8d4cfcd7e
