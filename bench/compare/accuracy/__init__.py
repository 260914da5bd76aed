"""Test accuracy of honest fleets and of fleets under attack, on Fashion-MNIST."""
