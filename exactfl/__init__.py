"""Robust mean estimators of Depersin and Lecué, computed exactly and proved."""
