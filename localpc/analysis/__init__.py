"""What happens during inference: probes, the theory of lengths, and a diagnosis."""
