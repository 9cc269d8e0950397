description: Two-stage BART without each of its parts (Tables 4 and 5)
extends: base/bart.yaml
config:
  ratings: []  # Paths of filled-in sheets from `trialtree sheet bart_ablations`.
variants:
  ours: {}
  no_mask: {masks: none}
  no_pretraining: {pretrain: false}
  no_both: {pretrain: false, masks: none}
  random_mask: {masks: random}
  # The paper has neither of these.
  no_mask_spaced: {masks: spaced}
  authors_code:
    masks: before
    masking: fixed_count
    pretraining: {source_tokens: 64, target_tokens: 96}

table:
  best: {human: highest}
  published:
    source: Table 4 of the two-stage BART paper (BART-large, CommonGen's test split)
    rows:
      ours: {rouge_l: 44.89, bleu_4: 32.49, meteor: 32.50, cider: 17.10, spice: 32.81}
      no_mask: {rouge_l: 44.67, bleu_4: 31.66, meteor: 32.09, cider: 16.51, spice: 32.11}
      no_pretraining: {rouge_l: 44.35, bleu_4: 31.60, meteor: 31.87, cider: 16.57, spice: 32.33}
      no_both: {rouge_l: 43.56, bleu_4: 29.61, meteor: 30.87, cider: 15.61, spice: 30.93}
      random_mask: {rouge_l: 44.43, bleu_4: 31.64, meteor: 32.23, cider: 16.69, spice: 32.36}
  details:
    Human score and coverage:
      metrics: [human, coverage]
      columns: [variant]
      published:
        source: Table 5 of the two-stage BART paper (BART-large, CommonGen's test split)
        rows:
          human: {ours: 4.534, no_mask: 4.367, no_pretraining: 4.467, no_both: 4.084}
          coverage: {ours: 97.48, no_mask: 96.03, no_pretraining: 96.07, no_both: 93.05}
claims:
  Masks in fine-tuning help: {better: ours, than: no_mask, metric: bleu_4}
  They help beyond the leading space: {better: ours, than: no_mask_spaced, metric: bleu_4}
  Stage one helps: {better: ours, than: no_pretraining, metric: bleu_4}
  Stage one alone beats plain fine-tuning: {better: no_mask, than: no_both, metric: bleu_4}
  Masks alone beat plain fine-tuning: {better: no_pretraining, than: no_both, metric: bleu_4}
  Masks between the concepts beat a random mask: {better: ours, than: random_mask, metric: bleu_4}
  The whole method covers the most concepts:
    {better: ours, than: [no_mask, no_pretraining, no_both], metric: coverage}
  People rate the whole method highest:
    {better: ours, than: [no_mask, no_pretraining, no_both], metric: human}
