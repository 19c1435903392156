# Claude Code, with your login, plays every role. To pick its model: llm.model=claude_code/opus.
model: claude_code
# These take back what ~/.arbor/config.yaml says of a provider.
coordinator_model: null
executor_model: null
fallback_models: []
base_url: null
api_key: null
