description: Score and forward transfer after each task (Table 3 of the DMEA paper)
trainable: trainables.lifelong:run
config: {fkt: true}
variants:
  dmea: {method: dmea}
  acm: {method: acm}
  adapter_cl: {method: adapter_cl}
grid:
  order: [similar-1, random-2]
seeds: [1, 2]
table:
  metrics: [test/score, test/fkt]
  details:
    Test score after each step: [steps/score/*]
    Forward transfer after each step: [steps/fkt/*]

profiles:
  demo:
    resources: {gpus: 0}
    seeds: [1]
    config:
      model: tiny
      data: {train_rows: 96, eval_rows: 16, max_tokens: 32}
      reduction_factor: 4
      new_tokens: matched
      batch_size: 8
      expansion_epochs: 2
      expansion_lr: 1.0e-2
      expansion_warmup: 0
      c: 0.02  # Scaled to so short a search, which could never overcome the default.
      epochs: 4
      lr: 1.0e-2
      n: 32
      q: 16

  small:
    seeds: [1]
    config:
      model: distilbert/distilgpt2
      first_tasks: 3
      data: {train_rows: 128, eval_rows: 64, allow_partial: true, max_tokens: 256, context_tokens: 128}
      single_pass: true
      expansion_epochs: 2
      expansion_lr: 2.0e-3
      expansion_warmup: 32
      c: 0.01
      epochs: 3
      lr: 2.0e-3
      q: 20

  paper:
    config:
      model: openai-community/gpt2
      revision: 607a30d783dfa663caf39e06633721c8d4cfcd7e
    table:
      published:
        source: Qin, Chen and Joty, Table 3
        rows:
          similar-1 dmea: {score/2: 56.3, score/3: 59.5, score/4: 63.2, score/5: 65.8, fkt/2: 0.3, fkt/3: 0.6, fkt/4: 0.9, fkt/5: 1.0}
          similar-1 acm: {score/2: 56.0, score/3: 59.1, score/4: 62.5, score/5: 64.7, fkt/2: 0.1, fkt/3: 0.4, fkt/4: 0.6, fkt/5: 0.3}
          similar-1 adapter_cl: {score/2: 55.8, score/3: 58.6, score/4: 61.2, score/5: 63.3, fkt/2: 0, fkt/3: 0, fkt/4: 0, fkt/5: 0}
          random-2 dmea: {score/2: 57.1, score/3: 59.7, score/4: 65.4, score/5: 65.6, fkt/2: 2.1, fkt/3: 1.3, fkt/4: 1.4, fkt/5: 1.1}
          random-2 acm: {score/2: 56.3, score/3: 58.9, score/4: 64.3, score/5: 64.9, fkt/2: 0.9, fkt/3: 0.3, fkt/4: 0.7, fkt/5: 0.6}
          random-2 adapter_cl: {score/2: 55.4, score/3: 58.4, score/4: 64.0, score/5: 64.0, fkt/2: 0, fkt/3: 0, fkt/4: 0, fkt/5: 0}
