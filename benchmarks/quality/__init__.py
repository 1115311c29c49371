"""Judges a real model's learning and answers, through a real daemon."""
