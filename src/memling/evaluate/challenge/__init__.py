"""The definitions of the BabyLM challenges that evaluation needs: tasks, tracks and published scores."""
