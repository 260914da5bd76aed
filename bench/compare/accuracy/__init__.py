"""Test accuracy under attack, on Fashion-MNIST."""
