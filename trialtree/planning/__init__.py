"""From a sweep file to trials: the schema, the code snapshot, the manifest and reruns."""
