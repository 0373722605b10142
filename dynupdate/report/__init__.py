"""Tables of aggregates in, one offline HTML file out."""
