package preflight

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/registrygate/registry-gate/health"
	"github.com/registrygate/registry-gate/internal/config"
	"github.com/registrygate/registry-gate/internal/storehttp"
	"github.com/registrygate/registry-gate/storage/gcs"
)

const (
	gcsCredentialsVariable = "GOOGLE_APPLICATION_CREDENTIALS"
	maxCredentialsFile     = 1 << 20
)

// gcsCredentials picks the credentials in the registry's order: keyfile, credentials, then Google's default ones.
func gcsCredentials(in storeInput, o *gcs.Options) (findings []health.Finding) {
	keyfile, inline := in.params.Get("keyfile"), in.params.Get("credentials")
	types := []string{"service_account"}
	var data []byte
	var problem *health.Finding
	var source string
	switch {
	case keyfile.Kind() != config.Absent:
		if inline.Kind() != config.Absent {
			findings = append(findings, inline.Ignored("keyfile is set too, and wins", "remove one of the two"))
		}
		o.CredentialsSetting, source = "keyfile", keyfile.Source()
		data, problem = readGCSCredentials(keyfile.Text())
	case inline.Kind() != config.Absent:
		o.CredentialsSetting, source = "credentials", inline.Source()
		data, problem = inlineGCSCredentials(inline)
	default:
		types = in.cfg.Dialect.GCS.DefaultCredentialTypes
		if data, source, problem = defaultGCSCredentials(in.cfg); data == nil && problem == nil {
			return nil
		}
	}
	if problem == nil {
		problem = checkGCSCredentials(data, types, o.CredentialsSetting != "")
	}
	if problem != nil {
		problem.Impact, problem.Setting, problem.Source = health.ImpactPull, o.CredentialsSetting, source
		return append(findings, *problem)
	}
	o.Credentials = data
	return findings
}

// defaultGCSCredentials returns neither data nor a problem when it is the metadata server's turn.
func defaultGCSCredentials(cfg *config.Config) (data []byte, source string, problem *health.Finding) {
	if name := cfg.Getenv(gcsCredentialsVariable); name != "" {
		data, problem = readGCSCredentials(name)
		return data, gcsCredentialsVariable, problem
	}
	gcloud := filepath.Join(cfg.Getenv("HOME"), ".config", "gcloud", "application_default_credentials.json")
	if data, problem = readGCSCredentials(gcloud); problem == nil {
		return data, gcloud, nil
	}
	// An emulator is no place to look for a metadata server.
	if cfg.Getenv(gcsEmulatorVariable) != "" && cfg.Getenv("GCE_METADATA_HOST") == "" {
		return nil, "", &health.Finding{
			Code: health.CredentialsMissing, Message: "the registry does not start without credentials, even on an emulator",
			Fix: `set keyfile; for an emulator, a file that holds {"type": "service_account"} is enough`,
		}
	}
	return nil, "", nil
}

func readGCSCredentials(name string) ([]byte, *health.Finding) {
	if name == "" {
		return nil, &health.Finding{
			Code: health.ConfigInvalid, Message: "keyfile is empty, and the registry still tries to read it",
			Fix: "give a path, or remove the key to use the workload's own identity",
		}
	}
	file, err := os.Open(name)
	if err == nil {
		defer file.Close()
		var data []byte
		if data, err = io.ReadAll(io.LimitReader(file, maxCredentialsFile)); err == nil {
			return data, nil
		}
	}
	// A key that was pasted in place of its path must not be shown.
	if config.HoldsContents(name) {
		return nil, &health.Finding{
			Code: health.ConfigInvalid, Message: "the value looks like a key, where the path of a file that holds one is needed",
			Fix: "mount the key as a file and give its path, or put the key under storage.gcs.credentials",
		}
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	return nil, &health.Finding{
		Code: health.CredentialsMissing, Message: fmt.Sprintf("cannot read the credentials in %q: %v", name, err),
		Fix: fmt.Sprintf("mount the file there, readable by uid %d", os.Getuid()),
	}
}

// inlineGCSCredentials turns the map into JSON as the registry does.
func inlineGCSCredentials(v config.Value) ([]byte, *health.Finding) {
	invalid := func(message, fix string) ([]byte, *health.Finding) {
		return nil, &health.Finding{Code: health.ConfigInvalid, Message: message, Fix: fix}
	}
	switch {
	case v.BuiltByVariables():
		return invalid("the registry refuses credentials that variables build key by key",
			"put the whole JSON key in REGISTRY_STORAGE_GCS_CREDENTIALS")
	case v.Kind() != config.Map:
		return invalid(fmt.Sprintf("credentials is %s, not a map", v.Kind()), "give the key's fields, or its JSON without quotes around it")
	}
	fields := map[string]json.RawMessage{}
	for _, key := range v.Keys() {
		switch field := v.Get(key); field.Kind() {
		case config.Null:
		case config.String:
			fields[key], _ = json.Marshal(field.Text())
		case config.Map:
			return invalid(field.Setting()+" is a map, which the registry cannot turn into JSON",
				"give a service account's key here; other credentials belong in the file that "+gcsCredentialsVariable+" names")
		default:
			// All that matters of any other value is that it is not text.
			fields[key] = json.RawMessage("0")
		}
	}
	data, _ := json.Marshal(fields)
	return data, nil
}

// checkGCSCredentials refuses what Google's library refuses when the registry starts. It never quotes the data.
func checkGCSCredentials(data []byte, types []string, configured bool) *health.Finding {
	var file struct {
		Type             string `json:"type"`
		Email            string `json:"client_email"`
		ClientID         string `json:"client_id"`
		Key              string `json:"private_key"`
		KeyID            string `json:"private_key_id"`
		ProjectID        string `json:"project_id"`
		TokenURL         string `json:"token_uri"`
		ImpersonationURL string `json:"service_account_impersonation_url"`
	}
	err := json.Unmarshal(data, &file)
	problem := &health.Finding{Code: health.ConfigInvalid}
	switch wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); {
	case ok && wrong.Field != "":
		problem.Message, problem.Fix = "in the credentials, "+wrong.Field+" is not text", "put quotes around it"
	case err != nil:
		problem.Message = "the credentials are not a JSON object"
		problem.Fix = "use the JSON key as it was downloaded, not encoded in base64 and not a P12 file"
	case slices.Contains(types, file.Type):
		return nil
	default:
		problem.Message = fmt.Sprintf("the credentials have the type %q, where this registry takes only %s",
			storehttp.Clean(file.Type), strings.Join(types, " or "))
		problem.Fix = "use a service account's key or the metadata server; a patched build, such as Harbor's, may know more types"
		if configured {
			problem.Fix = "use a service account's key, or remove the setting and name the file in " + gcsCredentialsVariable
		}
	}
	return problem
}
