"""Fine-tuning an encoder for detection and segmentation."""
