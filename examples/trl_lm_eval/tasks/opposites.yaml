# A task for lm-eval: is the right answer the model's first choice, and how likely is it?
task: opposites
dataset_path: json
dataset_kwargs: {data_files: {test: tasks/test.jsonl}}
test_split: test
output_type: loglikelihood
doc_to_text: prompt
doc_to_target: completion
metric_list:
  - {metric: acc, aggregation: mean, higher_is_better: true}
  - {metric: perplexity, aggregation: perplexity, higher_is_better: false}
