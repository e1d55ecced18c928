"""The live pages, as element trees. `page.js` keeps one up to date, and sends what its forms ask."""
