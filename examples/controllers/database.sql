CREATE ROLE landfall LOGIN PASSWORD :'password';
CREATE DATABASE landfall OWNER landfall;
