# An ordinary config file for `trl sft`.
model_name_or_path: distilbert/distilgpt2
dataset_name: data
dataset_test_split: validation
learning_rate: 2.0e-5
num_train_epochs: 2
per_device_train_batch_size: 8
gradient_checkpointing: false
bf16: false
logging_steps: 2
eval_strategy: epoch
save_strategy: "no"
report_to: wandb
