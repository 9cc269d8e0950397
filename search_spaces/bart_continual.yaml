description: Two-stage BART on concept sets of size 3, 4 and 5 in turn (Table 3)
trainable: trainables.commongen:run
config:
  data: {continual: {}}  # The split of Table 9.
variants:
  ours: {}
  no_mask: {masks: none}
seeds: [1, 2, 3]

table:
  metrics:  # Trials return these cells for every metric, as in size_3/after_4/bleu_4.
    - size_3/after_3/rouge_l
    - size_3/after_4/rouge_l
    - size_4/after_4/rouge_l
    - size_3/after_5/rouge_l
    - size_4/after_5/rouge_l
    - size_5/after_5/rouge_l
    - bwt/rouge_l
    - bwt/bleu_4
    - bwt/meteor
    - bwt/cider
    - bwt/spice
  published:
    source: Table 3 of the two-stage BART paper (BART-large, CommonGen's test split)
    rows:
      ours:
        size_3/after_3/rouge_l: 45.25
        size_3/after_4/rouge_l: 46.31
        size_4/after_4/rouge_l: 44.97
        size_3/after_5/rouge_l: 45.62
        size_4/after_5/rouge_l: 45.27
        size_5/after_5/rouge_l: 43.53
      no_mask:
        size_3/after_3/rouge_l: 44.80
        size_3/after_4/rouge_l: 45.52
        size_4/after_4/rouge_l: 44.29
        size_3/after_5/rouge_l: 45.36
        size_4/after_5/rouge_l: 44.49
        size_5/after_5/rouge_l: 42.69

profiles:
  demo:
    seeds: [1, 2]
    config:
      model: tiny-bart
      data:
        source: synthetic
        continual: {train_rows: [200, 200, 200], held_out_rows: 48}
      pretraining: {optimiser: {lr: 1.0e-3}, epochs: 2}
      finetuning: {optimiser: {lr: 2.0e-3}, epochs: 4, warmup_steps: 10}
      validate_every: 2
      decoding: {max_tokens: 16}
  small:
    seeds: [1, 2]
    resources: {cpus: 2}
    config:
      model: facebook/bart-base
      data: {valid_sets: 32, test_sets: 100}
      n: 256
      pretrain_on: sampled
      # The paper's 1e-7 goes with 21,000 steps; in a few dozen it would change nothing.
      pretraining: {optimiser: {lr: 1.0e-5}, epochs: 2, batch_size: 16}
      finetuning: {epochs: 2, batch_size: 16, warmup_steps: 6}
      decoding: {max_tokens: 32, batch_size: 16}
      engine: {precision: bf16}
  paper: {}  # The trainable's defaults are the paper's settings.
