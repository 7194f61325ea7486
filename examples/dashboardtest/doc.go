// Package dashboardtest drives the dashboard in headless Chromium. It lives in this module so
// that users don't inherit a browser driver. Run it with "make test-browser".
package dashboardtest
