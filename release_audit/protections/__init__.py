"""What is removed from traces to make them pass, and what that costs."""
