"""Attacks that measure what a trained model reveals about its training notes."""
