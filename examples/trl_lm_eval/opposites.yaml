# Fine-tunes distilgpt2 with TRL, which logs to W&B, and scores it with lm-eval. The data is a toy.
#   cd examples/trl_lm_eval
#   python -m venv .venv && .venv/bin/pip install trl "lm-eval[hf]" wandb
#   trialtree sweep opposites.yaml
steps:
  sft:
    run: .venv/bin/trl sft --config {config:sft.yaml}
    config: {output_dir: "{out}", seed: "{seed}"}
  evaluate:
    run: >-
      .venv/bin/lm-eval --model hf --model_args pretrained={sft} --device cpu
      --tasks opposites --include_path tasks --output_path {out}
    results: "**/results_*.json"
grid: {learning_rate: [1.0e-5, 1.0e-4]}
table:
  metrics: [sft/eval_loss, "results/opposites/acc,none", "results/opposites/perplexity,none"]
