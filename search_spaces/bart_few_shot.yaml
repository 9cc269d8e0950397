description: Two-stage BART and its ablations on 16, 32 and 64 examples (Table 7)
trainable: trainables.commongen:run
config:
  # For few-shot runs the paper gives only the learning rate. Its 10,000 warm-up steps cannot
  # apply, because an epoch has only 1 or 2 steps.
  finetuning: {epochs: 100, warmup_steps: 0}
  validate_every: 10
variants:
  ours: {}
  no_mask: {masks: none}
  no_pretraining: {pretrain: false}
  no_both: {pretrain: false, masks: none}
grid:
  n: [16, 32, 64]
seeds: [1, 2, 3]

table:
  metrics: [rouge_l, bleu_4, meteor, cider, spice]
  labels: {rouge_l: ROUGE-L, bleu_4: BLEU-4, meteor: METEOR, cider: CIDEr, spice: SPICE}
  published:
    source: Table 7 of the two-stage BART paper (BART-large, CommonGen's test split)
    rows:
      n = 16, ours: {rouge_l: 35.04, bleu_4: 16.22, meteor: 21.98, cider: 9.02, spice: 21.93}
      n = 16, no_mask: {rouge_l: 32.33, bleu_4: 7.50, meteor: 19.23, cider: 6.16, spice: 17.24}
      n = 16, no_pretraining: {rouge_l: 33.49, bleu_4: 12.25, meteor: 19.29, cider: 7.46, spice: 20.42}
      n = 16, no_both: {rouge_l: 31.74, bleu_4: 6.75, meteor: 19.83, cider: 6.18, spice: 16.30}
      n = 32, ours: {rouge_l: 35.66, bleu_4: 19.72, meteor: 23.20, cider: 10.00, spice: 21.43}
      n = 32, no_mask: {rouge_l: 33.98, bleu_4: 15.17, meteor: 21.34, cider: 8.63, spice: 18.36}
      n = 32, no_pretraining: {rouge_l: 35.92, bleu_4: 16.21, meteor: 21.35, cider: 8.88, spice: 20.78}
      n = 32, no_both: {rouge_l: 33.15, bleu_4: 11.73, meteor: 19.36, cider: 7.51, spice: 19.13}
      n = 64, ours: {rouge_l: 38.94, bleu_4: 22.15, meteor: 25.96, cider: 12.31, spice: 26.64}
      n = 64, no_mask: {rouge_l: 35.75, bleu_4: 18.79, meteor: 24.73, cider: 10.73, spice: 24.00}
      n = 64, no_pretraining: {rouge_l: 38.17, bleu_4: 21.17, meteor: 25.48, cider: 11.60, spice: 26.27}
      n = 64, no_both: {rouge_l: 35.04, bleu_4: 15.43, meteor: 22.58, cider: 9.18, spice: 21.23}
claims:
  Masks help with few examples: {better: ours, than: no_mask, metric: bleu_4}
  They do so without stage one too: {better: no_pretraining, than: no_both, metric: bleu_4}
figures:
  BLEU-4 by the number of examples: {kind: sensitivity, of: bleu_4, x: n}

profiles:
  demo:
    seeds: [1, 2]
    config:
      model: tiny-bart
      data: {source: synthetic}
      pretraining: {optimiser: {lr: 1.0e-3}, epochs: 2}
      finetuning: {optimiser: {lr: 1.0e-3}, epochs: 10}
      validate_every: 10
      decoding: {max_tokens: 16}
  small:
    seeds: [1, 2]
    resources: {cpus: 2}
    config:
      model: facebook/bart-base
      data: {valid_sets: 64, test_sets: 200}
      pretrain_on: sampled
      # The paper's rate of 1e-7 is for 21,000 steps. In a few dozen it would change nothing.
      pretraining: {optimiser: {lr: 1.0e-5}, epochs: 10, batch_size: 16}
      finetuning: {epochs: 20, batch_size: 16}
      decoding: {max_tokens: 32, batch_size: 16}
      engine: {precision: bf16}
      validate_every: 5
  paper: {}  # Stage one sees all training sentences, as in the authors' code.
