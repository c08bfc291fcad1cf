// Package gateways tests weir with other gateways: the real programs, on the files in deploy/.
package gateways
