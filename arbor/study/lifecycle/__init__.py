"""How a study is opened, resumed and closed."""
