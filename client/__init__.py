"""What a user's device or a source domain computes and sends."""
