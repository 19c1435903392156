# Arbor adds the task, the model and the limits to the end of the command,
# and passes that model's key.
kind: mini_swe_agent
command: mini --yolo --exit-immediately --config mini.yaml
env: []
logins: [~/.config/mini-swe-agent]
