"""LoRA: adapting a trained model to a small corpus, and training pretrained parts in little memory."""
