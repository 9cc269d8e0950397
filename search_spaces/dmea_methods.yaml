description: DMEA and its baselines on all eight orders (Tables 1 and 7 of the DMEA paper)
trainable: trainables.lifelong:run
config: {fkt: true}
variants:
  dmea: {method: dmea}
  acm: {method: acm}
  adapter_cl: {method: adapter_cl}
  adapter_lamol: {method: adapter_lamol}
  lamol: {method: lamol}
  ewc: {method: ewc}
  finetune: {method: finetune}
  multitask: {method: multitask}
  real_replay: {method: real_replay}
grid:
  order: [similar-1, similar-2, similar-3, similar-4, random-1, random-2, random-3, random-4]
seeds: [1, 2]
table:
  metrics: [test/score]
  groups:
    similar: [similar-1, similar-2, similar-3, similar-4]
    random: [random-1, random-2, random-3, random-4]
  details:
    Each task after the last one:
      [test/e2e, test/res, test/hotel, test/tv, test/laptop, test/sql, test/woz, test/cnn]
    Forgetting, transfer and size: [test/forgetting, test/bwt, test/fkt, parameters/added]

profiles:
  demo:
    resources: {gpus: 0}
    grid: {order: [similar-1, random-3]}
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
      whole_lr: 3.0e-3
      n: 32
      q: 16

  small:
    seeds: [1]
    grid: {order: [similar-3]}
    config:
      model: distilbert/distilgpt2
      first_tasks: 3
      # Fewer rows and epochs than the other sweeps take, as five methods train the whole model.
      data: {train_rows: 96, eval_rows: 32, allow_partial: true, max_tokens: 256, context_tokens: 128}
      single_pass: true
      expansion_epochs: 2
      expansion_lr: 2.0e-3
      expansion_warmup: 32
      c: 0.01
      epochs: 2
      lr: 2.0e-3
      whole_lr: 3.0e-4
      q: 20

  paper:
    config:
      model: openai-community/gpt2
      revision: 607a30d783dfa663caf39e06633721c8d4cfcd7e
    table:
      published:
        source: Qin, Chen and Joty, Table 1
        rows:
          dmea: {similar-1: 65.8, similar-2: 65.5, similar-3: 65.6, similar-4: 66.1, random-1: 57.6, random-2: 65.6, random-3: 57.4, random-4: 67.2}
          acm: {similar-1: 64.7, similar-2: 64.9, similar-3: 64.7, similar-4: 65.3, random-1: 56.8, random-2: 64.9, random-3: 56.3, random-4: 66.2}
          adapter_cl: {similar-1: 63.3, similar-2: 63.3, similar-3: 63.3, similar-4: 63.3, random-1: 56.1, random-2: 64.0, random-3: 55.5, random-4: 65.6}
          adapter_lamol: {similar-1: 64.4, similar-2: 64.7, similar-3: 64.2, similar-4: 65.0, random-1: 53.1, random-2: 61.7, random-3: 53.9, random-4: 62.4}
          lamol: {similar-1: 65.6, similar-2: 65.1, similar-3: 65.7, similar-4: 65.6, random-1: 55.6, random-2: 62.4, random-3: 54.7, random-4: 64.9}
          ewc: {similar-1: 56.7, similar-2: 60.9, similar-3: 57.6, similar-4: 46.6, random-1: 37.7, random-2: 38.2, random-3: 43.4, random-4: 48.8}
          finetune: {similar-1: 43.0, similar-2: 51.6, similar-3: 45.4, similar-4: 31.5, random-1: 33.7, random-2: 33.0, random-3: 25.8, random-4: 34.1}
