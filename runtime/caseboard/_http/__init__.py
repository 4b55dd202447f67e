"""The HTTP gateway. It keeps no state of its own, so every daemon can serve every request."""
