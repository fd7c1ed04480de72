name: landfall-example
runtime: nodejs
description: A droplet that is waited for until it is ready
