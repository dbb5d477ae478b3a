"""Language models: native RoBERTa, ModernBERT and Llama, loading any Transformers model, and scoring text."""
