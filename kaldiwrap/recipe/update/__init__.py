"""Updates to a saved model: vocabulary extension and supervised adaptation."""
