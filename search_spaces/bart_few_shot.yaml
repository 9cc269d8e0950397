description: Two-stage BART and its ablations on 16, 32 and 64 examples (Table 7)
extends: {file: base/bart.yaml, without: config.n}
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
  no_mask_spaced: {masks: spaced}  # Not in the paper.
grid:
  n: [16, 32, 64]

table:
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
  They help beyond the leading space: {better: ours, than: no_mask_spaced, metric: bleu_4}
figures:
  BLEU-4 by the number of examples: {kind: sensitivity, of: bleu_4, x: n}

profiles:
  demo:
    config:
      finetuning: {optimiser: {lr: 1.0e-3}, epochs: 10}
  small:
    config:
      pretraining: {epochs: 10}
      finetuning: {epochs: 20}
      validate_every: 5
  paper: {}  # Stage one sees all training sentences, as in the authors' code.
