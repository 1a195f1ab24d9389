"""Services that mirror runs and promotions, one way: nothing molstride decides depends on them."""
