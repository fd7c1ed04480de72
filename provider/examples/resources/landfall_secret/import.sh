# As node/NODE/NAME or group/GROUP/NAME. The value is not imported.
terraform import landfall_secret.home_key node/dev-1/home-key
