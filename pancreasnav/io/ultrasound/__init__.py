"""Ultrasound pictures, their tracking and the landmarks clicked in them."""
