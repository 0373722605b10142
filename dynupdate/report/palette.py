"""The colours of every chart."""

INK, MUTED, GREY, HIGHLIGHT = "#1c2430", "#667080", "#8a93a1", "#e8f2f9"
# Okabe and Ito's, which stay apart under colour blindness.
BLUE, RED, GREEN, ORANGE, PINK, SKY = "#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9"
